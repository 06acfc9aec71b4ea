from latentscan.cli import main

main()
