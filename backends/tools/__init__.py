"""Our own file and shell tools, and the executor that runs these and the supplied tools."""
