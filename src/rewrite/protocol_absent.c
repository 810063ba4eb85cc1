#include "rewrite/protocol.h"

const unsigned char protocol_ptx[] = "";
const unsigned char protocol_before_volta[] = "";
