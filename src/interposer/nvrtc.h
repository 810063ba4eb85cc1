/* Follows NVRTC, to learn the recipes of the cubins that it makes. */
#ifndef INTERPOSER_NVRTC_H
#define INTERPOSER_NVRTC_H

/* The wrapper that dlsym should give instead of the library's function, or NULL. */
void *nvrtc_look_up(void *handle, const char *name, const void *caller);

#endif
