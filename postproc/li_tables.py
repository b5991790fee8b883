"""See pdeml/commands/li_tables.py, or run this script with --help."""

from pdeml.commands.li_tables import main

if __name__ == "__main__":
    main()
