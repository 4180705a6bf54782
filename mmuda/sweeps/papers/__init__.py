"""The tables of the BCDM and ALDA papers, with our scores beside theirs."""
