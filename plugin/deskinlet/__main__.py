from deskinlet.cli import main

main(prog_name="deskinlet")
