"""The machine: its devices, hosts and signals, and what is fastest on each platform."""
