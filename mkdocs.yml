# `make docs` builds this site. The reference is read from the installed package, whose layout differs from the repository's.
site_name: chanford
site_description: Means, covariance, least squares and influence for data of any size
site_dir: .cache/manual
use_directory_urls: false  # so that the pages open from disk, without a server
exclude_docs: |
  *.py
  __pycache__/

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Basics:
      - guide.md
      - missing-values.md
      - pca.md
  - Regression:
      - regression.md
      - standard-errors.md
      - panels.md
      - influence.md
      - ridge.md
      - robust.md
      - glm.md
  - Windows and groups:
      - windows.md
      - live.md
      - groups.md
  - Input:
      - data.md
      - csv.md
      - arrays.md
      - huge-arrays.md
      - gpu.md
  - Other ways to use it:
      - shell.md
      - kernels.md
      - migrating.md
  - Reference and internals:
      - reference.md
      - accuracy.md
      - performance.md
      - file-format.md
      - architecture.md

theme:
  name: material
  font: false  # the default fonts come from another host
  palette:
    primary: blue grey
  features:
    - navigation.footer
    - navigation.sections
    - toc.follow
extra_css:
  - manual.css

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: []
          options:
            extensions:
              - docs/docstrings.py
            docstring_style: null
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            line_length: 80
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
