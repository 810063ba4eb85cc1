/* The text that nvcc makes of protocol.cu. Both are empty in a build without it. */
#ifndef REWRITE_PROTOCOL_H
#define REWRITE_PROTOCOL_H

extern const unsigned char protocol_ptx[];
extern const unsigned char protocol_before_volta[];

#endif
