from tfregress.cli import main

main()
