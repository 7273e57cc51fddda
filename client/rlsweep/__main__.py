from rlsweep.cli import main

main()
