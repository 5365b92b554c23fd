site_name: pictier
site_description: Classify, cluster and search images with one two-level index
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site can be read from a folder, with no server
exclude_docs: |
  /site/*.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorials:
      - From a sweep to a served model: tutorials/sweep.md
      - From photos to a clean, labelled set: tutorials/labelling.md
      - Place recognition: tutorials/places.md
  - Manual:
      - glossary.md
      - Experiments: [experiments.md, retrieval.md, scores.md, reports.md, configuration.md, models.md]
      - Your own images: [collections.md, cleaning.md, app.md]
      - Data: [datasets.md, sources.md, images.md]
      - Methods: [descriptors.md, two-level-index.md]
      - Code: [python.md, extending.md, architecture.md]
      - Scale and storage: [scaling.md, formats.md]
  - Reference:
      - reference/index.md
      - reference/commands.md
      - reference/collections.md
      - reference/experiments.md
      - reference/descriptors.md
      - reference/semantic-maps.md
      - reference/two-level-index.md
      - reference/scores.md
      - reference/extending.md
  - Results:
      - results/data.md
      - results/categories.md
      - results/defaults.md
      - results/classifiers.md
      - results/cleaning.md
      - results/patches.md
      - results/two-level.md
      - results/edge-vlad.md
      - results/speed.md
      - results/experiments.md
      - results/collections.md
      - results/models.md
      - results/sources.md
      - results/libraries.md
  - Changelog: changelog.md

theme:
  name: material
  font: false  # web fonts would come from another host
  features: [navigation.tabs, navigation.sections, navigation.indexes, navigation.footer, content.code.copy, toc.follow]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}
extra_css: [site/style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # GitHub's anchors, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

hooks:
  - docs/site/repository_pages.py
  - docs/site/commands_page.py
  - docs/site/tutorial_pages.py
  - docs/site/local_resources.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/mypy]  # the Makefile links the package there, under its name
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            line_length: 80
