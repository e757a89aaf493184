from mergebot.cli import main

main(prog_name="mergebot")
