from kerneltest.cli.main import main

main()
