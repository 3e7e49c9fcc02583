"""The inbox: the waiting requests as a web page, for named reviewers."""
