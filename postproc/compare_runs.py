"""See pdeml/commands/compare_runs.py, or run this script with --help."""

from pdeml.commands.compare_runs import main

if __name__ == "__main__":
    main()
