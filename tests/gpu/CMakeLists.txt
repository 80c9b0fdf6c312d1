# The suite that runs on a GPU where there is one, and otherwise on the double.

add_subdirectory(double)
