#pragma once
double fabs(double);
bool isnan(double);
