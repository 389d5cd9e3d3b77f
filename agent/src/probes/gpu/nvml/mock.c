/* The part of NVML that the agent calls. Cards are known by their bus number. */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

/* "No permission", which such a card answers only when asked for its memory. */
#define IN_MIG_MODE 4

/* The number in a file of the directory CONTROLS, or 0. */
static int control(const char *name) {
    char path[4096];
    int number = 0;
    snprintf(path, sizeof path, "%s/%s", CONTROLS, name);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    if (fscanf(file, "%d", &number) != 1) number = 0;
    fclose(file);
    return number;
}

static int status_of(uintptr_t bus) { return control(bus == 1 ? "first" : "second"); }

int nvmlInit_v2(void) {
#ifdef DEVICE
    /* With no driver behind the node, ENXIO shows that nothing else stood in the way. */
    int device = open(DEVICE, O_RDWR);
    if (device >= 0) close(device);
    else if (errno != ENXIO) return errno == ENOENT ? 9 : 4;
#endif
    while (control("starting")) usleep(1000);
    return IS_STALE ? 18 : control("init");
}

int nvmlInitWithFlags(unsigned flags) { return flags == 2 ? nvmlInit_v2() : 2; }

int nvmlShutdown(void) { return 0; }

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **card) {
    unsigned domain, bus;
    if (sscanf(address, "%x:%x", &domain, &bus) != 2) return 2;
    *card = (void *)(uintptr_t)bus;
    return status_of(bus) == IN_MIG_MODE ? 0 : status_of(bus);
}

int nvmlDeviceGetName(void *card, char *name, unsigned size) {
    snprintf(name, size, "NVIDIA H100 80GB HBM3");
    return 0;
}

int nvmlDeviceGetUUID(void *card, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-%u", (unsigned)(uintptr_t)card);
    return 0;
}

int nvmlDeviceGetVbiosVersion(void *card, char *version, unsigned size) {
    snprintf(version, size, "96.00.74.00.0D");
    return 0;
}

int nvmlDeviceGetCudaComputeCapability(void *card, int *major, int *minor) {
    *major = 9;
    *minor = 0;
    return control("capability");
}

int nvmlDeviceGetMemoryInfo(void *card, unsigned long long memory[3]) {
    if (status_of((uintptr_t)card) == IN_MIG_MODE) return IN_MIG_MODE;
    memory[0] = 81559ULL << 20;
    memory[1] = memory[2] = 1;
    return 0;
}

/* Only the first card is ever unwell. */
static int trouble(void *card, const char *name) { return (uintptr_t)card == 1 ? control(name) : 0; }

int nvmlDeviceGetTotalEccErrors(void *card, int kind, int span, unsigned long long *count) {
    *count = kind == 1 && span == 0 ? trouble(card, "ecc") : 99;
    return 0;
}

int nvmlDeviceGetRemappedRows(void *card, unsigned *corrected, unsigned *uncorrected,
                              unsigned *pending, unsigned *failed) {
    *corrected = *uncorrected = 3;
    *pending = trouble(card, "pending");
    *failed = trouble(card, "failed");
    return 0;
}

int nvmlDeviceGetMigMode(void *card, unsigned *current, unsigned *pending) {
    *current = *pending = trouble(card, "mig");
    return 0;
}

int nvmlDeviceGetNvLinkState(void *card, unsigned link, unsigned *is_active) {
    if (link >= 18) return 2;
    *is_active = (int)link >= trouble(card, "links-down");
    return 0;
}

struct fabric { unsigned char cluster[16]; int status; unsigned clique; unsigned char state; };

int nvmlDeviceGetGpuFabricInfo(void *card, struct fabric *info) {
    info->state = control("fabric-state");
    info->clique = 32766;
    for (int i = 0; i < 16; i++) info->cluster[i] = control("fabric-local") ? 0 : 17 * i;
    return card && info->state ? 0 : 3;
}
