"""What sites and the coordinator must agree on for disclosure control. docs/privacy.md gives the reasons."""
