"""The compiled core of pacrl: `tabular` for finite MDPs, `continuous` for metric spaces."""
