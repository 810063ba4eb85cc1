#include "backend/backend.h"

_Thread_local bool backend_is_off_limits;
