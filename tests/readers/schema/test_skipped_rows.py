"""A warning counts the rows that were skipped, however the input is cut."""


def test_skipped_totals_are_counted_over_all_files(samples):
    plain = "n,shop\n1,al\n2,bo\n"
    found = samples(plain + "3,Total\n", "n;shop\n1;al\n1;Total\n", plain, totals="skip")
    assert found.warnings.endswith("Such rows are skipped. In all: 2.")
