"""`rename`: gives a step another name everywhere."""
