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
      body-width: 900px
website:
  page-navigation: true
  search: true
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - text: Home
        href: index.ipynb
      - auto: "0*.ipynb"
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
