"""A file for each verb: settings in, a result out. The command line and the package's functions both call them."""
