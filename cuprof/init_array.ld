/* Before glibc 2.34, a program's start-up code finds the constructors by these symbols. GNU's linker
   does not define them in a shared library. */
PROVIDE_HIDDEN(__init_array_start = ADDR(.init_array));
PROVIDE_HIDDEN(__init_array_end = ADDR(.init_array) + SIZEOF(.init_array));
