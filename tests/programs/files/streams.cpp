// Writes 1,000 lines of 5 bytes to a file, and reads them again.
#include <fstream>
#include <iostream>
#include <string>

__attribute__((noinline)) static void save()
{
    std::ofstream file("lines");
    for (int i = 1000; i < 2000; i++)
        file << i << std::endl;
}

__attribute__((noinline)) static int load()
{
    std::ifstream file("lines");
    int count = 0;
    for (std::string line; std::getline(file, line);)
        count++;
    return count;
}

int main()
{
    save();
    std::cout << load() << '\n';
    for (int number; std::cin >> number;) {
    }
}
