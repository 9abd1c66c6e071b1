from devemu.cli import main

main()
