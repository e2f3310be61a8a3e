# `make docs` copies the pages into build/pages, in the layout that their links expect.
site_name: keyfold
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false
nav:
  - Start:
      - README.md
      - docs/tutorial.md
      - docs/promise.md
      - docs/migrating.md
  - Operators:
      - docs/operators.md
      - docs/tables.md
      - docs/cumulative.md
      - docs/scan.md
      - docs/sparse.md
      - docs/shapes.md
      - docs/printing.md
  - Frameworks:
      - docs/torch.md
      - docs/existing-torch-code.md
      - docs/compile.md
      - docs/torch-scatter.md
      - docs/reproducible-training.md
      - docs/jax.md
      - docs/existing-jax-code.md
      - docs/paddle.md
      - docs/mindspore.md
      - docs/onnx.md
      - docs/onnx-nodes.md
      - docs/onnx-files.md
      - docs/distributed.md
      - docs/cuda.md
  - Reference:
      - docs/reference.md
      - docs/cli.md
      - docs/benchmarks.md
      - docs/limits.md
      - CHANGELOG.md
  - Development:
      - docs/building.md
      - docs/gpu-testing.md
      - docs/architecture.md
      - CONTRIBUTING.md
