"""What load_test.py and http_speed.py are made of. All traffic stays on loopback."""
