"""One module for each script in postproc/, with its command line in main()."""
