"""A site in a real deployment: its kit, its approvals, its log and its connection."""
