name: fewatoms
display_name: fewatoms
categories: [Image Processing]
contributions:
  commands:
    - id: fewatoms.denoise
      title: Denoise an image layer
      python_name: fewatoms.napari.widget:DenoiseWidget
  widgets:
    - command: fewatoms.denoise
      display_name: Denoise
