/* on-gpu PROGRAM [ARGUMENT]...: runs a program on this machine's GPU if it has one, and otherwise
 * on the double in ../cuda-double. TEST_GPU=real or TEST_GPU=double insists on one, and the program
 * finds in that variable which it got. Without a program, it says which there would be. */
#include <cuda.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIND(driver, function) ((__typeof__(&function))dlsym(driver, #function))

/* Returns why there is no GPU, or else NULL and its name. */
static const char *find_gpu(char *name, int size)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    const char *why = "the driver does not start";
    int version = 0;

    if (!driver)
        return "libcuda.so.1 is not installed";
    if (dlsym(driver, "cuda_double_control"))
        return "the libcuda.so.1 that it finds is the test double";

    CUresult error = FIND(driver, cuInit)(0) ?: FIND(driver, cuDeviceGetName)(name, size, 0);
    if (error) {
        FIND(driver, cuGetErrorString)(error, &why);
        return why ? why : "the driver does not start";
    }
    FIND(driver, cuDriverGetVersion)(&version);
    return version / 1000 < CUDA_VERSION / 1000 ? "the driver is older than the toolkit" : NULL;
}

/* The loader would pass over a missing double in silence. */
static int prefer_double(void)
{
    const char *others = getenv("LD_LIBRARY_PATH");
    char folder[PATH_MAX] = "", path[4 * PATH_MAX];

    if (readlink("/proc/self/exe", folder, sizeof folder - 1) < 0)
        return -1;
    *strrchr(folder, '/') = 0;
    snprintf(path, sizeof path, "%s/../cuda-double/libcuda.so.1", folder);
    if (access(path, R_OK))
        return -1;
    snprintf(path, sizeof path, "%s/../cuda-double%s%s", folder, others && *others ? ":" : "",
             others ? others : "");
    return setenv("LD_LIBRARY_PATH", path, 1);
}

int main(int argc, char **argv)
{
    const char *wanted = getenv("TEST_GPU") ?: "";
    char name[256] = "";

    if (*wanted && strcmp(wanted, "real") != 0 && strcmp(wanted, "double") != 0) {
        fprintf(stderr, "on-gpu: TEST_GPU is '%s', but may be real or double\n", wanted);
        return 2;
    }

    const char *why_not = *wanted == 'd' ? "TEST_GPU asks for it" : find_gpu(name, sizeof name);
    if (why_not && *wanted == 'r') {
        fprintf(stderr, "on-gpu: a real GPU is wanted, but %s\n", why_not);
        return 1;
    }
    if (argc == 1)
        return printf("%s: %s\n", why_not ? "double" : "real", why_not ? why_not : name) < 0;
    if (why_not && prefer_double()) {
        perror("on-gpu: cannot find the CUDA double");
        return 1;
    }
    setenv("TEST_GPU", why_not ? "double" : "real", 1);
    execvp(argv[1], argv + 1);
    perror(argv[1]);
    return 127;
}
