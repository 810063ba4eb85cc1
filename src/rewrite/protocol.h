/* The text that nvcc makes of protocol.cu. Both are empty in a build without it. */
#ifndef REWRITE_PROTOCOL_H
#define REWRITE_PROTOCOL_H

/* Added to the access that a turn asks for, if it is for nothing but loads without an ordering. */
#define PROTOCOL_ONLY_LOADS 8U

extern const unsigned char protocol_ptx[];
extern const unsigned char protocol_before_volta[];

#endif
