project:
  type: website
format:
  html:
    theme: default
    css: styles.css
    toc: true
    from: markdown-smart # keeps the two hyphens of an option
    html-math-method: mathml
    grid:
      sidebar-width: 220px
      body-width: 1000px
      margin-width: 170px
    code-overflow: wrap
website:
  page-navigation: true
  search: true
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - text: Home
        href: index.ipynb
      - 01_domains.ipynb
      - 02_semantic_space.ipynb
      - 03_s_agg.ipynb
      - 04_s_mtae.ipynb
      - 05_s_fc.ipynb
      - 06_structured_latent.ipynb
      - 07_ablations.ipynb
      - 08_tsne.ipynb
      - section: Guides
        contents: "guides/*.ipynb"
      - section: Results
        contents: "results/*.ipynb"
      - section: Reference
        contents: "reference/*.ipynb"
      - section: Library
        contents:
          - section: Groundwork
            contents: "library/base/*.ipynb"
          - section: SigLIP
            contents: "library/siglip/*.ipynb"
          - section: Data
            contents: "library/data/*.ipynb"
          - section: Class vectors
            contents: "library/semantic/*.ipynb"
          - section: Networks
            contents: "library/networks/*.ipynb"
          - section: Methods
            contents: "library/methods/*.ipynb"
          - section: The model
            contents: "library/model/*.ipynb"
          - section: Training
            contents: "library/training/*.ipynb"
          - section: Experiments
            contents: "library/experiments/*.ipynb"
          - section: Entry points
            contents: "library/cli/*.ipynb"
metadata-files: [nbdev.yml, repository.yml]
