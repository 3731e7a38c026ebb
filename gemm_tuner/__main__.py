from gemm_tuner.cli.app import main

main()
