site_name: mmuda
site_dir: build/site
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
not_in_nav: /configs/
hooks: [tools/site_pages.py]
nav:
  - index.md
  - install.md
  - guide.md
  - Your own data:
      - own-data.md
      - own-model.md
      - volumes.md
      - objects.md
      - overlap.md
      - planning.md
      - labelling.md
      - judging.md
      - choosing.md
  - The papers:
      - data.md
      - sweeps.md
      - results.md
      - configs.md
      - combining.md
      - long-runs.md
      - add-a-method.md
  - Reference:
      - commands.md
      - api.md
      - formats.md
      - performance.md
      - architecture.md
      - CHANGELOG.md
      - CONTRIBUTING.md
