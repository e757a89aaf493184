steps:
  plain: {run: mkdir -p out && cp src/a out/a, inputs: src, outputs: out/a}
  check: {run: test -e src/a, inputs: src}
  pipe: {run: false | cat, inputs: src}
  lines: {run: "false\necho finished", inputs: src}
  half: {run: sh incremental.sh, inputs: src, outputs: dist/}
  deploy: {run: echo row >> rows; echo url > receipt, inputs: src, outputs: receipt, outside_effects: true}
