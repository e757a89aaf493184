from docs.generate import names, path_of, render

for name in names():
    path_of(name).write_text(render(name), encoding="utf-8")
