# What the importers of all formats share.
tenon_library(tenon_import_support SOURCES ModelBuilder.cpp LINK tenon_dialect)
