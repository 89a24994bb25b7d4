"""Every tool as clients see it. `bin/generate` turns these models into `contract/catalog_data.py`."""
