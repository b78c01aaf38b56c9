"""The networks benchmark: its cases, its peers, what it measures and how it reports that."""
