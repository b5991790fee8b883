"""See pdeml/commands/li_control.py, or run this script with --help."""

from pdeml.commands.li_control import main

if __name__ == "__main__":
    main()
