"""A small helpdesk. All that it knows of mail is in hooks.py."""
