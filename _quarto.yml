project:
  type: website
format:
  html:
    theme: default
    css: styles.css
    toc: true
    html-math-method: mathml
    grid:
      body-width: 950px
website:
  page-navigation: true
  search: true
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - text: Home
        href: index.ipynb
      - section: Use
        contents: [64_own_images.ipynb, 65_own_method.ipynb, 62b_inputs.ipynb, 62_cli.ipynb, 63_package.ipynb, 47_methods.ipynb]
      - section: Results
        contents: [57_results.ipynb, 57b_tables_by_target.ipynb, 58_ablations.ipynb, 59_tsne.ipynb, 67_speed.ipynb]
      - section: Groundwork
        contents: "0*.ipynb"
      - section: Domain construction
        contents: "1*.ipynb"
      - section: Semantic space
        contents: "2*.ipynb"
      - section: Training
        contents: "3*.ipynb"
      - section: Methods
        contents: "4[0-6]*.ipynb"
      - section: Experiments
        contents: "5[0-6]*.ipynb"
      - section: Commands
        contents: [60_predict.ipynb, 61_check.ipynb, 66_benchmark.ipynb, 68_site.ipynb]
metadata-files: [nbdev.yml]
