/* The orders in which advisories compare versions. Each returns as strcmp does, for any text. */
#pragma once

typedef int version_order(const char *a, const char *b);

/* dpkg's: [epoch:]upstream[-revision]. */
version_order order_of_packages;
/* Semantic versions and their like. A tag's prefix ("v", "openssl-") and final zeros do not count,
 * and a number in a pre-release is a number: rc7 is before rc93. */
version_order order_of_releases;
/* gVisor's, by the date in a release (20231204.0) or in a Go pseudo-version. */
version_order order_of_dates;
