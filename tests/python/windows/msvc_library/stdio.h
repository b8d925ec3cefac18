#pragma once
int snprintf(char*, size_t, const char*, ...);
int vsnprintf(char*, size_t, const char*, char*);
