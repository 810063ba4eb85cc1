/* The text that nvcc makes of protocol.cu. Both are empty in a build without it. */
#ifndef REWRITE_PROTOCOL_H
#define REWRITE_PROTOCOL_H

/* Added to the access that a turn asks for, if it is for nothing but loads without an ordering. */
#define PROTOCOL_ONLY_LOADS 8U
/* Added in a quiet loop, where the turn's grant may be held for later rounds. */
#define PROTOCOL_MAY_HOLD 16U
/* The local memory in which a thread notes those grants. */
#define PROTOCOL_HELD_BYTES 112

extern const unsigned char protocol_ptx[];
extern const unsigned char protocol_before_volta[];

#endif
