#include <pdeml.h>

int main(int argc, char **argv) { return pdeml_main(argc, argv); }
