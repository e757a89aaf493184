name: A stand-in for dorny/paths-filter
description: "Understands filters of the form `NAME: FOLDER/**`, one on each line."
inputs:
  filters: {required: true}
  base: {required: false}
runs: {using: node20, main: index.js}
