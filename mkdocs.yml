site_name: RNN Edge Lab
# The site opens from a folder, with no server and no network.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 1
extra_css: [site.css]
hooks: [tools/docs_hooks.py]
validation:
  omitted_files: warn
  anchors: warn
not_in_nav: |
  errors/
  exercises/
nav:
  - Home: index.md
  - Error index: errors/index.md
  - Course:
      - Contents and glossary: notebooks/contents.md
      - 0. Start: notebooks/00-start.md
      - 1. Chained state: notebooks/01-chained-state.md
      - 2. Neural-ART: notebooks/02-neural-art.md
      - 3. Myriad X: notebooks/03-vpu-lstm.md
      - 4. Hailo: notebooks/04-hailo.md
      - 5. Encoder-decoder: notebooks/05-encoder-decoder.md
      - 6. Your own model: notebooks/06-your-own-model.md
      - 7. Streaming: notebooks/07-streaming.md
      - 8. Quantisation: notebooks/08-quantisation.md
      - 9. Capstone: notebooks/09-capstone.md
  - Manual:
      - own-model.md
      - ci.md
      - embedding.md
      - hosting.md
      - extending.md
      - api.md
      - architecture.md
      - limits.md
      - figures.md
  - Targets:
      - targets/st-cpu.md
      - targets/st-neural-art.md
      - targets/hailo-8.md
      - targets/openvino-2020.3-vpu.md
      - targets/openvino-2020.4-cpu.md
      - targets/portable.md
