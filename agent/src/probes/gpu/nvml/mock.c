/* The part of NVML that the agent calls. Cards are known by their bus number. */
#include <stdint.h>
#include <stdio.h>

/* "No permission", which such a card answers only when asked for its memory. */
#define IN_MIG_MODE 4

int nvmlInit_v2(void) { return INIT_STATUS; }
int nvmlShutdown(void) { return 0; }

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **card) {
    unsigned domain, bus;
    if (sscanf(address, "%x:%x", &domain, &bus) != 2) return 2;
    *card = (void *)(uintptr_t)bus;
    return bus == 2 && SECOND_CARD_STATUS != IN_MIG_MODE ? SECOND_CARD_STATUS : 0;
}

int nvmlDeviceGetName(void *card, char *name, unsigned size) {
    snprintf(name, size, "NVIDIA H100 80GB HBM3");
    return 0;
}

int nvmlDeviceGetUUID(void *card, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-%u", (unsigned)(uintptr_t)card);
    return 0;
}

int nvmlDeviceGetCudaComputeCapability(void *card, int *major, int *minor) {
    *major = 9;
    *minor = 0;
    return 0;
}

int nvmlDeviceGetMemoryInfo(void *card, unsigned long long memory[3]) {
    if ((uintptr_t)card == 2 && SECOND_CARD_STATUS == IN_MIG_MODE) return IN_MIG_MODE;
    memory[0] = 81559ULL << 20;
    memory[1] = memory[2] = 1;
    return 0;
}
