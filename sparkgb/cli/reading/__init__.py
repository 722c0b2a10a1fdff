"""Reading `--data`: CSV, Parquet, LIBSVM and tables, as people save them."""
